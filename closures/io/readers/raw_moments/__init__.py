"""What the readers of raw (uncentred) grid moments share: iPIC3D, Smilei and Gkeyll."""
