"""The papers' augmentation: ODySSeI's pyramid, and the HCA paper's list made of the same parts."""
