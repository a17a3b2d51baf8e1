"""The true equations, which score a discovery and must not be imported by a fit."""
