// Checks a client's plan, completes it and writes it.
import { accessSync, chmodSync, constants, existsSync, rmdirSync, rmSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { projectsIn } from '../../config/projects.js';
import { attempt, codeOf, PostriderError } from '../../core/errors.js';
import { createFolders, syncPath, writeDurably } from '../../platform/fs/durable-files.js';
import { homesNamedIn } from '../kit/commands.js';
import { isTracked, readSettingsText, targetOf } from '../kit/settings-files.js';
import type { SettingsEdit, Project } from '../port.js';
import { exclusionsFor } from './git-exclusions.js';
import { Originals } from './originals.js';

export const changesFile = ({ before, after }: SettingsEdit): boolean => before !== after;

/** The folders on the way to a file that do not exist, the innermost first. */
function missingFoldersOf(path: string): string[] {
  const folder = dirname(path);
  return existsSync(folder) ? [] : [folder, ...missingFoldersOf(folder)];
}

/** Another home whose server this edit would take out, though its projects still need it. */
function otherHomeIn({ before, after }: SettingsEdit, { home, client }: Project): string | undefined {
  const [named, kept] = [homesNamedIn(before), homesNamedIn(after)];
  const count = (homes: string[], wanted: string): number => homes.filter((one) => one === wanted).length;
  return named.find(
    (other) =>
      count(kept, other) < count(named, other) &&
      targetOf(other) !== targetOf(home) &&
      attempt(() => projectsIn(other))?.some((project) => project.client === client),
  );
}

function assertWritable({ path }: SettingsEdit): void {
  const target = targetOf(path);
  const folder = dirname(missingFoldersOf(target).at(-1) ?? target);
  for (const needed of existsSync(target) ? [folder, target] : [folder]) {
    try {
      accessSync(needed, constants.W_OK);
    } catch (cause) {
      const text = `Cannot change ${path}: ${needed} is not writable (${codeOf(cause) ?? ''})`;
      throw new PostriderError('denied', text, { cause });
    }
  }
}

/** Throws unless every edit can be made. Git's lists come first, so that no new file ever shows. */
export function editsToSetUp(planned: SettingsEdit[], project: Project): SettingsEdit[] {
  const edits = planned.filter(changesFile);
  for (const edit of edits) {
    if (isTracked(edit.path))
      throw new PostriderError(
        'wrong_state',
        `git tracks ${targetOf(edit.path)}, and "postrider setup" changes no tracked file. Untrack it first (git rm --cached)`,
      );
    const other = otherHomeIn(edit, project);
    if (other !== undefined)
      throw new PostriderError(
        'already_exists',
        `${edit.path} connects ${project.client} to another Postrider home, ${other}. Set POSTRIDER_HOME to that, or run "postrider setup ${project.client} --undo" in its projects`,
      );
  }
  const all = [...exclusionsFor(edits, 'setup'), ...edits];
  all.forEach(assertWritable);
  return all;
}

/** `tracked` lists the files that have been committed since, and so stay as they are. */
export function editsToUndo(
  planned: SettingsEdit[],
  project: Project,
): { edits: SettingsEdit[]; tracked: string[] } {
  const ours = planned.filter((edit) => changesFile(edit) && otherHomeIn(edit, project) === undefined);
  const tracked = ours.map(({ path }) => path).filter(isTracked);
  const originals = new Originals(project.home);
  const edits = [...ours.filter(({ path }) => !tracked.includes(path)), ...exclusionsFor(ours, 'undo')];
  edits.forEach(assertWritable);
  return { edits: edits.map((edit) => originals.restoring(edit)), tracked };
}

/** It writes through a link and keeps the mode. */
async function write({ path, before, after }: SettingsEdit): Promise<void> {
  const target = targetOf(path);
  function ifUnchanged(change: () => void): true {
    if (readSettingsText(target) !== before)
      throw new PostriderError('wrong_state', `${path} has just changed. Run "postrider setup" again`);
    change();
    return true;
  }
  if (after === undefined) {
    ifUnchanged(() => rmSync(target));
    return syncPath(dirname(target));
  }
  const mode = (statSync(target, { throwIfNoEntry: false })?.mode ?? 0o600) & 0o7777;
  await createFolders(dirname(target));
  await writeDurably(target, after, { mode, commit: ifUnchanged });
  // The umask may have narrowed it.
  chmodSync(target, mode);
}

/** Makes the edits and then runs `next`. If anything fails in a set-up, the files are put back. */
export async function applyEdits(
  edits: SettingsEdit[],
  { home, direction }: { home: string; direction: 'setup' | 'undo' },
  next: () => Promise<void>,
): Promise<void> {
  const originals = new Originals(home);
  const begun: SettingsEdit[] = [];
  async function apply(edit: SettingsEdit, as: typeof direction): Promise<void> {
    for (const folder of missingFoldersOf(targetOf(edit.path))) originals.createdFolders.add(folder);
    await write(edit);
    originals.note(edit, as);
    // Inner folders first. One that is not empty stays.
    for (const folder of [...originals.createdFolders].sort().reverse()) {
      if (edit.after === undefined && targetOf(edit.path).startsWith(`${folder}/`))
        attempt(() => rmdirSync(folder));
      if (!existsSync(folder)) originals.createdFolders.delete(folder);
    }
    await originals.save();
  }
  try {
    for (const edit of edits) {
      // First, since a step after the write may fail. Putting back a file that was not written changes nothing.
      begun.unshift(edit);
      await apply(edit, direction);
    }
    await next();
  } catch (error) {
    for (const edit of direction === 'setup' ? begun : [])
      await apply({ ...edit, before: edit.after, after: edit.before }, 'undo').catch(() => undefined);
    throw error;
  }
}
