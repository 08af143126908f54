import { realpath } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join, resolve, sep } from 'node:path';
import { messageOf, PostriderError } from '../core/errors.js';
import { quoted } from '../core/text/text.js';
import { ToolError } from './text/guidance.js';

interface Folders {
  project: string;
  home: string;
  /** The user's own home folder. */
  user: string;
  received: string;
}

async function isIn(folder: string, path: string): Promise<boolean> {
  const real = await realpath(folder).catch(() => folder);
  return path.startsWith(join(real, sep));
}

/**
 * The files that a model names. Clients run our tools unasked, so these must not be a way around a client's own
 * question before it reads outside the project, nor to the keys in Postrider's home.
 */
export async function attachable(
  paths: string[] | undefined,
  { project, home, user, received }: Folders,
): Promise<{ path: string; name: string }[]> {
  // Some clients start their servers in / or in the user's home, which is no project and holds the user's keys.
  const isProject = !(await isIn(project, join(await realpath(user).catch(() => user), sep)));
  const open = [...(isProject ? [project] : []), tmpdir()];
  const files = (paths ?? []).map(async (given) => {
    const path = await realpath(resolve(given)).catch((cause: unknown) => {
      throw new PostriderError('invalid', `Cannot attach ${quoted(given)}: ${messageOf(cause)}`, { cause });
    });
    const isInOpen = (await Promise.all(open.map((folder) => isIn(folder, path)))).includes(true);
    // A spawned agent's tree is in the home.
    const isInOwnTree = (await isIn(home, project)) && (await isIn(project, path));
    const isOpen = isInOwnTree || (isInOpen && !(await isIn(home, path)));
    if (isOpen || (await isIn(received, path))) return { path, name: basename(given) };
    throw new ToolError(
      `Cannot attach ${quoted(given)}: only files in ${open.join(' or ')} can be sent, and none of Postrider's own. If your user wants it sent, copy it there first.`,
    );
  });
  return Promise.all(files);
}
