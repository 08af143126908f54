import { existsSync, rmSync } from 'node:fs';
import type { Postrider } from '../../client/postrider.js';
import { PostriderError } from '../../core/errors.js';
import { HubHome } from '../../hub/node/hub-home.js';
import { checkpointFilesOf } from '../../hub/checkpoints/checkpoint-files.js';
import { homeFolder } from '../../config/environment.js';
import { pause, Scope, within } from '../../platform/async/abort.js';

/** Removes the hub's record of a loss, and gives the hub a moment to notice. Returns whether there was one. */
export async function acceptLoss(team: string, client: Postrider): Promise<boolean> {
  const home = new HubHome(homeFolder());
  const identity = home.requireIdentity();
  const record = home.teams().find(({ name }) => name === team);
  if (!record) throw new PostriderError('not_found', `The hub in ${home.home} has no team "${team}"`);
  const { path } = checkpointFilesOf(home.folder, identity.accessTo(record)).loss;
  if (!existsSync(path)) return false;
  rmSync(path);
  const isShown = async (): Promise<boolean> =>
    (await client.teamStatus()).problems.some(({ code }) => code === 'store_rolled_back');
  await within(new Scope([], 10_000), async (timeout) => {
    while (!timeout.aborted && (await isShown())) await pause(200);
  });
  return true;
}
