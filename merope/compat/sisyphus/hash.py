from merope.hashing import encode, int_hash, short_hash
from merope.object_state import object_state

__all__ = ["get_object_state", "int_hash", "short_hash", "sis_hash_helper"]

get_object_state = object_state
sis_hash_helper = encode
