"""This package trains any learned method, on images that are observed with fresh noise or on recorded pairs.

`api.train` resolves a `recipe`, and makes a `setup` of the method and its `datasets`. The `loop` then runs it.
"""
