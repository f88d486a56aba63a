import enum

from merope.objects.hashing import encode, int_hash, short_hash
from merope.objects.state import object_state

# Code that imports * from here counts on `enum` coming along.
__all__ = ["enum", "get_object_state", "int_hash", "short_hash", "sis_hash_helper"]

get_object_state = object_state
sis_hash_helper = encode
