import { isDeepStrictEqual } from 'node:util';
import {
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
  stripComments,
} from 'jsonc-parser';
import { PostriderError } from '../../core/errors.js';
import { lineAt } from '../../core/text/text.js';
import type { SettingsEdit } from '../port.js';
import { withMember, withoutMember, withValue } from './json-members.js';
import { lineEndOf, readSettingsText } from './settings-files.js';

type Keys = readonly string[];

const nested = (keys: Keys, value: unknown): unknown =>
  keys.reduceRight((inner, key) => ({ [key]: inner }), value);

/** jsonc-parser's objects have no prototype, and so equal no others. */
const valueOf = (node: Node): unknown => structuredClone(getNodeValue(node));

/** A client's JSON or JSONC file, changed in memory. All text that a change is not about stays as it is. */
export class JsonSettings {
  readonly path: string;
  readonly #before: string | undefined;
  readonly #mark: string;
  #text: string;
  #isChanged = false;

  /** Reads the file, which may be missing or empty, and throws if it cannot be parsed. */
  constructor(path: string) {
    this.path = path;
    this.#before = readSettingsText(path);
    this.#mark = this.#before?.startsWith('\uFEFF') ? '\uFEFF' : '';
    const text = this.#before?.slice(this.#mark.length) ?? '';
    const end = lineEndOf(text);
    const isBlank = stripComments(text).trim() === '';
    this.#text = isBlank ? `${text}${/[^\n]$/.test(text) ? end : ''}{}${end}` : text;
    this.#root();
  }

  get(keys: Keys): unknown {
    const { node, missing } = this.#find(keys);
    return missing.length === 0 ? valueOf(node) : undefined;
  }

  /** Makes the objects on the way, if need be. */
  set(keys: Keys, value: unknown): this {
    const { node, missing } = this.#find(keys);
    const [key, ...inner] = missing;
    if (key !== undefined) this.#change(withMember(this.#text, node, key, nested(inner, value)));
    else if (!isDeepStrictEqual(valueOf(node), value)) this.#change(withValue(this.#text, node, value));
    return this;
  }

  /** Also removes the objects that this leaves empty. */
  remove(keys: Keys): this {
    const { node, missing } = this.#find(keys);
    if (missing.length > 0 || !node.parent) return this;
    this.#change(withoutMember(this.#text, node.parent));
    return this.#removeIfEmpty(keys.slice(0, -1));
  }

  /** Puts an item last in a list that lacks it. Other items that `isOurs` are outdated, and go. */
  addItem(keys: Keys, item: unknown, isOurs: (item: unknown) => boolean = () => false): this {
    this.#dropItems(keys, (other) => isOurs(other) && !isDeepStrictEqual(other, item));
    const list = this.#listAt(keys);
    if (!list) return this.set(keys, [item]);
    if (!list.children?.some((other) => isDeepStrictEqual(valueOf(other), item)))
      this.#change(withMember(this.#text, list, undefined, item));
    return this;
  }

  /** Also removes the list and the objects that this leaves empty. */
  removeItems(keys: Keys, isOurs: (item: unknown) => boolean): this {
    return this.#dropItems(keys, isOurs) ? this.#removeIfEmpty(keys) : this;
  }

  /** A file that the changes have left empty is deleted. */
  edit(summary: string): SettingsEdit {
    const changed = /^\s*\{\s*\}\s*$/.test(this.#text) ? undefined : this.#mark + this.#text;
    return {
      path: this.path,
      summary,
      before: this.#before,
      after: this.#isChanged ? changed : this.#before,
    };
  }

  #change(text: string): void {
    this.#text = text;
    this.#isChanged = true;
    this.#root();
  }

  #dropItems(keys: Keys, isOurs: (item: unknown) => boolean): boolean {
    const item = this.#listAt(keys)?.children?.find((child) => isOurs(valueOf(child)));
    if (!item) return false;
    this.#change(withoutMember(this.#text, item));
    this.#dropItems(keys, isOurs);
    return true;
  }

  /** One that holds a comment is not empty. */
  #removeIfEmpty(keys: Keys): this {
    const { offset, length } = this.#find(keys).node;
    return this.#text.slice(offset + 1, offset + length - 1).trim() === '' ? this.remove(keys) : this;
  }

  #listAt(keys: Keys): Node | undefined {
    const { node, missing } = this.#find(keys);
    if (missing.length > 0) return undefined;
    if (node.type !== 'array') throw this.#refusal(node, `"${keys.join('.')}" is not a list`);
    return node;
  }

  /** The deepest value on the way, and the keys that are missing below it. */
  #find(keys: Keys): { node: Node; missing: Keys } {
    let node = this.#root();
    for (const [depth, key] of keys.entries()) {
      if (node.type !== 'object')
        throw this.#refusal(node, `"${keys.slice(0, depth).join('.')}" is not an object`);
      const [property, repeat] = node.children?.filter(({ children }) => children?.[0]?.value === key) ?? [];
      if (repeat) throw this.#refusal(repeat, `"${key}" is there twice`);
      const value = property?.children?.[1];
      if (!value) return { node, missing: keys.slice(depth) };
      node = value;
    }
    return { node, missing: [] };
  }

  #root(): Node {
    const errors: ParseError[] = [];
    const root = parseTree(this.#text, errors, { allowTrailingComma: true });
    const [first] = errors;
    if (first) throw this.#refusal(first, `it is not valid JSON (${printParseErrorCode(first.error)})`);
    if (root?.type !== 'object') throw this.#refusal({ offset: 0 }, 'it is not a JSON object');
    return root;
  }

  #refusal({ offset }: { offset: number }, cause: string): PostriderError {
    return new PostriderError(
      'invalid',
      `Cannot use ${this.path}, line ${lineAt(this.#text, offset)}: ${cause}`,
    );
  }
}
