// Clients' settings belong to the user, so they are read exactly, with any byte order mark.
import { existsSync, readFileSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { PostriderError } from '../../core/errors.js';
import { statOf, typeOf } from '../../platform/fs/confined-files.js';
import { decodeText } from '../../platform/fs/decode-text.js';
import { fileInGit } from '../../workspace/tracked-files.js';
import type { SettingsEdit } from '../port.js';

/** Undefined if there is no such file. */
export function readSettingsText(path: string): string | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  if (!stats.isFile()) throw new PostriderError('invalid', `${path} is ${typeOf(stats)}, and not a file`);
  const bytes = readFileSync(path);
  // Only as a check: what is not UTF-8 would not be written back as it was.
  decodeText(bytes, path, 'utf-8');
  return bytes.toString('utf8');
}

/** For a file that is all ours. With `after` undefined, it is deleted. */
export function wholeFile(path: string, summary: string, after: string | undefined): SettingsEdit {
  return { path, summary, before: readSettingsText(path), after };
}

/** Where a write to this path lands, even if that does not exist yet. */
export function targetOf(path: string): string {
  if (existsSync(path)) return realpathSync.native(path);
  const inRealFolder = join(targetOf(dirname(path)), basename(path));
  if (!statOf(inRealFolder)?.isSymbolicLink()) return inRealFolder;
  // This throws for links that form a loop.
  statSync(inRealFolder, { throwIfNoEntry: false });
  return targetOf(resolve(dirname(inRealFolder), readlinkSync(inRealFolder)));
}

/** It follows links, as into a repository of dotfiles. */
export const isTracked = (path: string): boolean => fileInGit(targetOf(path))?.isTracked ?? false;

export const lineEndOf = (text: string): string => /\r\n|\n/.exec(text)?.[0] ?? '\n';
