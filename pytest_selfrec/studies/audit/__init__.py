"""The audit study: is a working judge fair to every author, itself included?"""
