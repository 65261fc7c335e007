"""The synthetic corpus and text augmentation."""
