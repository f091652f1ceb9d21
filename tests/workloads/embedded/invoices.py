"""invoices.py ROUNDS SEED: makes invoices, passes them through JSON, totals them and compares the
reports. Prints a digest, and on stderr the CPU seconds that it used."""
import collections
import dataclasses
import difflib
import fractions
import json
import random
import re
import sys
import textwrap
import time
import zlib

INVOICES = 400
ITEM = re.compile(r"(\d+) x (\w+)-(\d+)")


@dataclasses.dataclass(order=True)
class Invoice:
    customer: str
    items: list

    def total(self):
        matches = (ITEM.match(item) for item in self.items)
        return sum(fractions.Fraction(int(m[1]) * int(m[3]), 100) for m in matches)


def make_invoice():
    kinds = random.choices(["bolt", "nut", "washer", "screw"], k=random.randint(1, 6))
    items = [f"{random.randint(1, 20)} x {kind}-{random.randrange(10000)}" for kind in kinds]
    return Invoice(f"customer {random.randrange(60)}", items)


def report(invoices):
    totals = collections.defaultdict(int)
    for invoice in sorted(invoices):
        totals[invoice.customer] += invoice.total()
    sentences = (f"{name.title()} owes {float(total):,.2f}." for name, total in totals.items())
    return textwrap.wrap(" ".join(sentences), 60)


random.seed(int(sys.argv[2]))
digest = 0
for _ in range(int(sys.argv[1])):
    text = json.dumps([dataclasses.asdict(make_invoice()) for _ in range(INVOICES)], indent=1)
    invoices = [Invoice(**fields) for fields in json.loads(text)]
    changes = difflib.unified_diff(report(invoices[10:]), report(invoices))
    digest = zlib.crc32("\n".join(changes).encode(), digest)
print(f"digest {digest:08x}")
print(f"cpu {time.process_time():.6f}", file=sys.stderr)
