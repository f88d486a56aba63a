"""What the model reads and writes."""

LETTERS = "'abcdefghijklmnopqrstuvwxyz"

# ARPAbet without stress marks. CTC's blank comes after the last.
VOWELS = ("AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW")
PHONEMES = (*VOWELS, "CH", "DH", "HH", "JH", "NG", "SH", "TH", "ZH", *"BDFGKLMNPRSTVWYZ")
BLANK = len(PHONEMES)
