from merope.blocks import Block, set_root_block

__all__ = ["Block", "block", "set_root_block", "sub_block"]

block = sub_block = Block
