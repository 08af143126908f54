// Our server's tables in Codex's config.toml. No TOML library keeps comments, so the text is cut into statements.
import { parse, stringify, TomlError } from 'smol-toml';
import { isDeepStrictEqual } from 'node:util';
import { attempt, PostriderError } from '../../core/errors.js';
import { isObject } from '../../core/text/json-text.js';
import { assertNoOtherServer, isOurServer, SERVER_NAME } from '../kit/commands.js';
import { lineEndOf } from '../kit/settings-files.js';

type Table = Record<string, unknown>;

/** A header, a key with its value, a comment or an empty line. */
interface Statement {
  text: string;
  /** What it says when taken alone. */
  content: Table;
  isHeader: boolean;
  /** Our server's own table, or one below it, such as those that Codex adds for "Always allow". */
  place: 'server' | 'below' | 'other';
}

const read = (text: string): Table =>
  structuredClone(parse(text.replace(/^\uFEFF/, ''), { integersAsBigInt: 'asNeeded' }));

function serverIn({ mcp_servers: servers }: Table): Table | undefined {
  const server = isObject(servers) ? servers[SERVER_NAME] : undefined;
  return isObject(server) ? server : undefined;
}

/** Throws if the text is not TOML. */
export function serverEntryIn(text: string, path: string): Table | undefined {
  try {
    return serverIn(read(text));
  } catch (cause) {
    if (!(cause instanceof TomlError)) throw cause;
    const [why] = cause.message.split('\n');
    throw new PostriderError('invalid', `Cannot use ${path}, line ${cause.line}: ${why ?? ''}`, { cause });
  }
}

/** A statement ends at the first line after which it can be parsed, so a header within a string is none. */
function statementsOf(toml: string): Statement[] {
  const statements: Statement[] = [];
  let place: Statement['place'] = 'other';
  let text = '';
  for (const line of toml.split(/(?<=\n)|(?<=^\uFEFF)/)) {
    text += line;
    const content = attempt(() => read(text));
    if (!content) continue;
    const isHeader = text.trimStart().startsWith('[');
    const server = serverIn(content);
    if (isHeader) place = !server ? 'other' : Object.keys(server).length === 0 ? 'server' : 'below';
    statements.push({ text, content, isHeader, place });
    text = '';
  }
  return statements;
}

function inUnusualForm(path: string): PostriderError {
  const advice = 'Give each server a header of its own, as in [mcp_servers.NAME]';
  return new PostriderError('invalid', `Cannot change "mcp_servers" as ${path} writes it. ${advice}`);
}

/** `defaults` are only for a new entry: the user may have changed them since. */
export function withServer(text: string, path: string, wanted: Table, defaults: Table): string {
  const present = serverEntryIn(text, path);
  assertNoOtherServer(present, path);
  const lineEnd = lineEndOf(text);
  const linesOf = (table: Table): string => `${stringify(table).trim()}\n`.replaceAll('\n', lineEnd);
  function updated({ text: old, content, isHeader, place }: Statement): string {
    const [key = ''] = Object.keys(content);
    const isStale = Object.hasOwn(wanted, key) && !isDeepStrictEqual(content[key], wanted[key]);
    return place === 'server' && !isHeader && isStale ? linesOf({ [key]: wanted[key] }) : old;
  }
  const gap = text.trim() === '' ? '' : lineEnd.repeat(text.endsWith('\n') ? 1 : 2);
  const after = present
    ? statementsOf(text).map(updated).join('')
    : `${text}${gap}[mcp_servers.${SERVER_NAME}]${lineEnd}${linesOf({ ...wanted, ...defaults })}`;
  const result = attempt(() => serverIn(read(after)));
  if (!isDeepStrictEqual(result, { ...result, ...wanted })) throw inUnusualForm(path);
  return after;
}

/** Comments stay, as they may be about the next table. */
export function withoutServer(text: string, path: string): string {
  if (!isOurServer(serverEntryIn(text, path))) return text;
  const statements = statementsOf(text);
  const goes = (one: Statement | undefined): boolean =>
    one !== undefined && one.place !== 'other' && Object.keys(one.content).length > 0;
  const isGap = (one: Statement, at: number): boolean => /^\s*\n$/.test(one.text) && goes(statements[at + 1]);
  const kept = statements.filter((one, at) => !goes(one) && !isGap(one, at));
  const after = kept.map((one) => one.text).join('');
  if (serverEntryIn(after, path)) throw inUnusualForm(path);
  return after;
}
