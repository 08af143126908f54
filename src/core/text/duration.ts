import { PostriderError } from '../errors.js';
import { quoted } from './text.js';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS = new Map([
  ['d', DAY],
  ['h', HOUR],
  ['m', MINUTE],
  ['s', SECOND],
  ['ms', 1],
]);
const PART = /(?<![\d.])(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;

/** Reads `500ms`, `30s` or `1h30m` as milliseconds. A bare number other than 0 is ambiguous, so it is refused. */
export function parseDuration(text: string): number {
  if (text === '0') return 0;
  if (text === '' || text.replace(PART, '') !== '') {
    throw new PostriderError('invalid', `${quoted(text)} is not a duration: write 500ms, 30s, 5m, 2h or 14d`);
  }
  const parts = [...text.matchAll(PART)].map(
    ([, count, unit = '']) => Number(count) * (UNITS.get(unit) ?? 0),
  );
  return Math.round(parts.reduce((sum, part) => sum + part));
}

export function formatDuration(ms: number): string {
  const [unit, size] = [...UNITS].find(([, size]) => ms >= size && ms % size === 0) ?? ['ms', 1];
  return `${ms / size}${unit}`;
}

/** In its largest unit, rounded down: `45s`, `3m`, `2d`. */
export function roughly(ms: number): string {
  const [unit, size] = [...UNITS].find(([, size]) => ms >= size && size >= SECOND) ?? ['s', SECOND];
  return `${Math.floor(Math.max(0, ms) / size)}${unit}`;
}

/** The pause after a number of failures in a row: `firstMs`, doubling up to `maxMs`. */
export function backoffMs(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), maxMs);
}

/** Kept within what every reader takes, whatever a file or a clock says. */
export const isoAt = (ms: number): string => new Date(Math.min(Math.max(0, ms), 2 ** 45)).toISOString();

/** From one ISO time to another, roughly. */
export const between = (from: string, to: string): string => roughly(Date.parse(to) - Date.parse(from));
