import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { parse } from 'jsonc-parser';

export const readText = (file) => (existsSync(file) ? readFileSync(file, 'utf8') : '');

export function writeText(file, text) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}

/** Adds to a JSON file, as agents that share a home share its settings. Comments are lost. */
export function mergeJson(file, settings) {
  writeText(file, `${JSON.stringify(merge(parse(readText(file)), settings), null, 2)}\n`);
}

function merge(old, added) {
  if (Array.isArray(added)) return [...new Set([...(old ?? []), ...added])];
  if (typeof added !== 'object') return added;
  const entries = Object.entries(added).map(([key, value]) => [key, merge(old?.[key], value)]);
  return { ...old, ...Object.fromEntries(entries) };
}
