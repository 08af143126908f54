// Turns the folder that a command has filled into files that can be attached.
import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { attempt } from '../core/errors.js';
import { attachmentNameSchema, MAX_ATTACHMENTS } from '../core/mail/attachment.js';
import { isGitName } from '../core/task/code.js';
import { caseCollisionIn } from '../core/team/names.js';
import { namesIn } from '../platform/fs/confined-files.js';

interface Artifact {
  path: string;
  name: string;
}

async function archive(folder: string, entry: string, artifact: Artifact): Promise<Artifact> {
  await promisify(execFile)('tar', ['-czf', artifact.path, '-C', folder, entry]);
  return artifact;
}

/**
 * A file goes as it is, and a folder as NAME.tgz. If that gives too many, or a name that cannot be one everywhere,
 * all go as artifacts.tgz. Archives are made in `scratch`.
 */
export async function artifactsIn(folder: string, scratch: string): Promise<Artifact[]> {
  const entries = namesIn(folder)
    .sort()
    .map((entry) => {
      const stats = attempt(() => statSync(join(folder, entry)));
      return { entry, stats, name: stats?.isDirectory() ? `${entry}.tgz` : entry };
    });
  const names = entries.map(({ name }) => name);
  const areFit =
    entries.length <= MAX_ATTACHMENTS &&
    entries.every(({ stats }) => stats && (stats.isFile() || stats.isDirectory())) &&
    names.every((name) => attachmentNameSchema.safeParse(name).success && !isGitName(name)) &&
    new Set(names).size === names.length &&
    !caseCollisionIn(names);
  if (!areFit)
    return [await archive(folder, '.', { name: 'artifacts.tgz', path: join(scratch, 'artifacts.tgz') })];
  const artifacts: Artifact[] = [];
  for (const { entry, name } of entries) {
    if (name === entry) artifacts.push({ name, path: join(folder, entry) });
    else artifacts.push(await archive(folder, `./${entry}/`, { name, path: join(scratch, name) }));
  }
  return artifacts;
}
