"""`tracemask certify`: seven systems with planted waste, and the sealed truth about them."""
