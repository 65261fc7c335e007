"""The recipe of the shipped model: its data, its sign teacher, its heads and its measures."""
