"""What does each layer of an app add?"""
