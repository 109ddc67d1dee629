"""Which agents' findings carry a verdict?"""
