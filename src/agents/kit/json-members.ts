// Adds and removes one member of an object or array in JSONC text. jsonc-parser's own edits would lay out
// the neighbouring lines anew, and drop their comments.
import { createScanner, type Node } from 'jsonc-parser';
import { lineEndOf } from './settings-files.js';

const endOf = (node: Node): number => node.offset + node.length;
const splice = (text: string, from: number, to: number, put = ''): string =>
  text.slice(0, from) + put + text.slice(to);

function indentOfLineAt(text: string, offset: number): string {
  return /^[ \t]*/.exec(text.slice(text.lastIndexOf('\n', offset) + 1))?.[0] ?? '';
}

/** Where the comma after a member is, if it has one. */
function commaAfter(text: string, member: Node): number | undefined {
  const scanner = createScanner(text, true);
  scanner.setPosition(endOf(member));
  scanner.scan();
  return text[scanner.getTokenOffset()] === ',' ? scanner.getTokenOffset() : undefined;
}

/** On several lines, for a place whose line has that indentation. */
function laidOut(text: string, value: unknown, indent: string): string {
  const step = /^[ \t]+(?=")/m.exec(text)?.[0] ?? '  ';
  return JSON.stringify(value, null, step).replaceAll('\n', lineEndOf(text) + indent);
}

export function withValue(text: string, node: Node, value: unknown): string {
  return splice(text, node.offset, endOf(node), laidOut(text, value, indentOfLineAt(text, node.offset)));
}

/** Adds it last. An array's member has no key. */
export function withMember(text: string, parent: Node, key: string | undefined, value: unknown): string {
  const label = key === undefined ? '' : `${JSON.stringify(key)}: `;
  const last = parent.children?.at(-1);
  const close = endOf(parent) - 1;
  // After any comments, so that they stay with what they describe.
  const at = text.slice(0, close).trimEnd().length;
  const isOpen = text.slice(at, close).includes('\n');
  const outer = indentOfLineAt(text, parent.offset);
  const indent = last ? indentOfLineAt(text, last.offset) : outer + (/^[ \t]+(?=")/m.exec(text)?.[0] ?? '  ');
  const onOwnLine = lineEndOf(text) + indent + label + laidOut(text, value, indent);
  if (!last) return splice(text, at, at, isOpen ? onOwnLine : onOwnLine + lineEndOf(text) + outer);
  const member = isOpen ? onOwnLine : ` ${label}${JSON.stringify(value)}`;
  if (commaAfter(text, last) !== undefined) return splice(text, at, at, `${member},`);
  return splice(splice(text, at, at, member), endOf(last), endOf(last), ',');
}

/** Takes a property, or an array's item. Comments around it stay. */
export function withoutMember(text: string, member: Node): string {
  const siblings = member.parent?.children ?? [];
  const previous = siblings[siblings.indexOf(member) - 1];
  const ownComma = commaAfter(text, member);
  const comma = ownComma ?? (previous && commaAfter(text, previous));
  const rest = comma === undefined ? text : splice(text, comma, comma + 1);
  const start = member.offset - (comma !== undefined && comma < member.offset ? 1 : 0);
  const [before, after] = [rest.slice(0, start), rest.slice(start + member.length)];
  // The line break before it may end a comment, and so goes only if another follows.
  const space = /^[ \t]*\r?\n/.test(after) ? /(\r?\n)?[ \t]*$/ : /[ \t]*$/;
  return before.replace(space, '') + after;
}
