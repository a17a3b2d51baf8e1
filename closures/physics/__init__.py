"""Pure maps between physical quantities. Arrays have their components first."""
