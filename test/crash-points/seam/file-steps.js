// Says what a call of fs is about to do, or nothing if it will change nothing.
import fs from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { withoutIds } from './recorder.js';

const { existsSync, fstatSync, lstatSync, readFileSync } = fs;
const { O_CREAT, O_TRUNC } = fs.constants;
const HOST = dirname(process.env.POSTRIDER_HOME);

/** By descriptor. One that is not here is a pipe, a terminal or the trace. */
export const openPaths = new Map();

const descriptorOf = (target) => target?.fd ?? target;
const isOpen = (target) => typeof descriptorOf(target) === 'number';

export function pathOf(target) {
  if (isOpen(target)) return openPaths.get(descriptorOf(target));
  return resolve(target instanceof URL ? fileURLToPath(target) : String(target));
}

function statsOf(target) {
  try {
    return isOpen(target) ? fstatSync(descriptorOf(target)) : lstatSync(target);
  } catch {
    return undefined;
  }
}

function textAt(path) {
  try {
    return lstatSync(path).isFile() ? readFileSync(path, 'utf8') : undefined;
  } catch {
    return undefined;
  }
}

/** `file` stays the same through renames. */
function step(op, target, more = {}) {
  const [path, stats] = [pathOf(target), statsOf(target)];
  if (!path) return undefined;
  const where = [more.from, path].filter(Boolean).map((one) => withoutIds(relative(HOST, one)) || '.');
  const file = stats && `${stats.ino} ${stats.birthtimeMs}`;
  return { op, names: [`${op} ${where.join(' > ')}`], path, file, ...more };
}

function open(path, flags = 'r') {
  const has = (bit, letters) => (typeof flags === 'number' ? flags & bit : letters.test(flags));
  const stats = statsOf(path);
  if (!stats) return has(O_CREAT, /[wa]/) ? step('create', path) : undefined;
  return has(O_TRUNC, /^w\+?$/) && stats.size > 0 ? step('truncate', path) : undefined;
}

function write(target, data) {
  const text = Array.isArray(data) ? Buffer.concat(data).toString() : String(data);
  const isNew = !statsOf(target);
  return text || isNew ? step('write', target, { text, isNew }) : undefined;
}

function mkdir(path) {
  const made = [];
  for (let folder = pathOf(path); !existsSync(folder); folder = dirname(folder)) made.push(folder);
  return made.length > 0 ? step('mkdir', path, { made }) : undefined;
}

const move = (op) => (from, to) =>
  step(op, to, { from: pathOf(from), file: step(op, from).file, text: textAt(from), lost: textAt(to) });
const remove = (path) => statsOf(path) && step('remove', path, { lost: textAt(path) });
const copy = (from, to) => write(to, textAt(from) ?? '');
const on = (op) => (target) => step(op, target);
const each = (names, describe) => Object.fromEntries(names.split(' ').map((name) => [name, describe]));

/** By the function's name, which the three APIs share. */
export const FILE_STEPS = {
  open: (path, flags) => open(path, typeof flags === 'function' ? 'r' : flags),
  mkdir,
  rename: move('rename'),
  link: move('link'),
  symlink: (_target, path) => step('create', path),
  mkdtemp: (prefix) => step('mkdir', prefix, { made: [] }),
  ...each('copyFile cp', copy),
  ...each('write writev writeFile appendFile', write),
  ...each('unlink rm rmdir', remove),
  ...each('truncate ftruncate', on('truncate')),
  ...each('fsync fdatasync', on('fsync')),
  ...each('utimes futimes lutimes chmod fchmod chown fchown', on('touch')),
};
