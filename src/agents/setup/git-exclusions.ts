// A file that `setup` creates in a work tree holds this machine's paths, so it is kept out of `git status` and of commits.
import { fileInGit } from '../../workspace/tracked-files.js';
import { lineEndOf, readSettingsText, targetOf } from '../kit/settings-files.js';
import type { SettingsEdit } from '../port.js';

/** Work trees share one list, so the comment says whose file the next line is for. */
function linesFor(path: string, relativePath: string, lineEnd: string): string {
  const pattern = relativePath.replace(/[\\*?[\] ]/g, '\\$&').replace(/[\r\n]/g, '?');
  return `# postrider setup wrote ${JSON.stringify(path)}${lineEnd}/${pattern}${lineEnd}`;
}

/** The edits of git's own lists that go with these edits. */
export function exclusionsFor(edits: SettingsEdit[], direction: 'setup' | 'undo'): SettingsEdit[] {
  const summary =
    direction === 'setup' ? 'keep the new files out of git' : 'stop hiding those files from git';
  const lists = new Map<string, SettingsEdit>();
  for (const edit of edits) {
    const target = targetOf(edit.path);
    const file = fileInGit(target);
    if (!file || (direction === 'setup' && (file.isIgnored || edit.before !== undefined))) continue;
    const path = file.excludeFile;
    const before = readSettingsText(path);
    const text = lists.get(path)?.after ?? before ?? '';
    const lineEnd = lineEndOf(text);
    const lines = linesFor(target, file.relativePath, lineEnd);
    if (text.includes(lines) === (direction === 'setup')) continue;
    const after =
      direction === 'setup' ? text + (/[^\n]$/.test(text) ? lineEnd : '') + lines : text.replace(lines, '');
    lists.set(path, { path, summary, before, after });
  }
  return [...lists.values()];
}
