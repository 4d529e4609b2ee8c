"""Polynomials with rational factors. A term is the sorted numbers of its variables: `{(0, 0, 1): 3}` is `3 x² y`."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction

Term = tuple[int, ...]
Polynomial = Mapping[Term, Fraction | int]


def added(a: Polynomial, b: Polynomial) -> Polynomial:
    return {term: total for term in {**a, **b} if (total := a.get(term, 0) + b.get(term, 0))}


def multiplied(a: Polynomial, b: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for term, factor in a.items():
        product = added(product, {tuple(sorted(term + other)): factor * own for other, own in b.items()})
    return product


def divided(a: Polynomial, b: Polynomial) -> Polynomial | None:
    """The quotient, if long division leaves no remainder."""
    quotient: Polynomial = {}
    divisor = _leading(b)
    while a:
        term = _leading(a)
        if Counter(divisor) - Counter(term):
            return None
        part = {tuple(sorted((Counter(term) - Counter(divisor)).elements())): Fraction(a[term]) / b[divisor]}
        quotient, a = added(quotient, part), added(a, multiplied(multiplied(part, b), {(): -1}))
    return quotient


def _leading(terms: Polynomial) -> Term:
    return max(terms, key=lambda term: (len(term), term[::-1]))
