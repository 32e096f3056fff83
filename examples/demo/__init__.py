"""A scripted host goes shopping through the real broker: python -m examples.demo

The script plays the model and the person. Every answer comes from Toolkeeper, and every count from the shop's database.
"""
