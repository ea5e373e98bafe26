"""What an eval declares, and the cases that its tests become."""
