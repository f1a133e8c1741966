"""Fingerprints of the built-in predicates and extractors.

They are part of the keys of stored mentions, and of the hash that decides whether an agent's stored
records can be compared with new ones. They are constants, not digests of the source, so that an
upgrade keeps that state. Replace a value with any new string when its built-in gives different results.
"""

PREDICATE_FINGERPRINTS = {
    "distance": "f68188298e54c3c66c76a51f6dba0399",
    "near": "fceb0b7b00b99bc3de5396144c629e8c",
    "contains": "101d945e2a68bd0ff0868c92f9d83e34",
    "overlaps": "9049c978ee45e9b7f15f8522cbf93b23",
    "same": "b3429d21c9ce62595cdbd6fd0e2bb398",
    "before": "de30244c03a734bf6f57b7ae9c0e0aa3",
    "imm_before": "c2e952277827335f5620a547f9437400",
    "cover": "51ee0786f84107b14ed163bc3167c1ef",
    "has_text": "883e85b9de9072fd7b07d111394b83d8",
    "matches": "27a8ae9ac5f0148e95b21cc7d8690fa3",
    "approx_match": "ce8ea87e8b48a77a07d2dd9752a7c400",
    "similarity": "79aa4e94da2407495f09d098ae0ae033",
    "text": "5ae61a9c0c7394cb2e007f8f32c2c2bb",
    "lower": "c6035ca1e0101aab5bf8411290dc84d9",
    "length": "3eba379391304ec8e358b0d2ffe5c566",
    "number": "aa6ebfe7cf2e6df52d8a564adeab5237",
}
OPERATOR_FINGERPRINT = "d0d4972e467e9adca45a8e6d42719a01"
"""Shared by the comparisons, `:=`, `is null` and `cover all`."""

SECTIONS_FINGERPRINT = "5d280c7bc77a15936842a73afc2f90f3"
PATTERN_FINGERPRINT = "f42578d79874bfbc80c5626e27e1456f"
DICTIONARY_FINGERPRINT = "181d50b296dbe5cb7bf018455df17d17"
NER_FINGERPRINT = "c07c739b8ba0868761a4275a01d8e4ad"
