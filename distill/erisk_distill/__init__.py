"""Teachers, the student, the heads and the recipes that train them."""
