"""Build the field that watches the text of an HTML record that no other field reads.

Without it, a button's label, a rare note or a badge that appears later would change unnoticed.
"""

from collections.abc import Mapping

from selectolax.lexbor import LexborNode

from theseus.documents.html import HtmlTree
from theseus.documents.html_parser import iter_ancestor_ids
from theseus.documents.selectors import is_xpath, parse_css
from theseus.documents.settings import Field
from theseus.documents.visible_text import INVISIBLE_TAGS
from theseus.inference.listing import sample_items
from theseus.inference.tables import is_cell, is_row

REMAINING_TEXT_FIELD = "other_text"


def build_remaining_text_field(tree: HtmlTree, records: str, fields: Mapping[str, Field]) -> Field | None:
    """Return a field for the text in `records` outside `fields`, or None if there can be none."""
    nodes = sample_items(tree.find_nodes(records))
    ancestor_ids = set(iter_ancestor_ids(nodes[0]))
    scope = None if is_xpath(records) or len(parse_css(records).branches) > 1 else records
    exclusions: list[str] = []
    read_ids: set[int] = set()
    for spec in fields.values():
        css = parse_css(spec.select)
        for branch in () if css.attribute else css.branches:
            if not (branch or css.is_direct_text):
                return None
            if not branch or branch[0] in "+~":
                continue
            column = tree.find_in_records(nodes, branch)
            matches = [match for record_matches in column for match in record_matches]
            # Inside :not(), a selector is not relative to the record.
            needs_scope = branch[0] == ">" or any(
                node.mem_id in ancestor_ids for node in tree.find_nodes(branch)
            )
            # A field reads only its first match, so excluding all matches would hide the others.
            if (needs_scope and not scope) or (not spec.all and max(map(len, column)) > 1):
                if not spec.watch:
                    return None
                continue
            exclusion = f"{scope} {branch}" if needs_scope else branch
            exclusions.append(exclusion)
            if not css.is_direct_text:
                read_ids.update(match.mem_id for match in matches)
                exclusions += [f"{exclusion} *"] * any(len(match.css("*")) > 1 for match in matches)
    if all(_has_only_read_cells(node, read_ids) for node in nodes):
        return None
    tags = {descendant.tag or "" for node in nodes for descendant in node.css("*")}
    exclusions += sorted(tags & INVISIBLE_TAGS)
    return Field(f":not({', '.join(dict.fromkeys(exclusions or ['script']))})::text", all=True)


def _has_only_read_cells(node: LexborNode, read_ids: set[int]) -> bool:
    return is_row(node) and all(cell.mem_id in read_ids for cell in node.iter() if is_cell(cell))
