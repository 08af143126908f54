// Turns the hub's flags that `up` was given into those that the service starts it with.
import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { readSettings } from '../../config/settings.js';
import type { HubHome } from '../../hub/node/hub-home.js';
import { chooseNetwork, PATH_SETTINGS } from '../../hub/node/network.js';
import type { Plan } from '../../service/service-home.js';
import type { HubFlags } from '../hub/hub-flags.js';

function wordsOf(flags: HubFlags): string[] {
  return Object.entries(flags).flatMap(([key, given]: [string, HubFlags[keyof HubFlags]]) => {
    const name = key.replace(/[A-Z]/g, '-$&').toLowerCase();
    if (typeof given === 'boolean') return `--${given ? '' : 'no-'}${name}`;
    // The service runs in another folder.
    const value = given && PATH_SETTINGS.some((path) => path === key) ? resolve(String(given)) : given;
    return [value ?? []].flat().map((one) => `--${name}=${one}`);
  });
}

/** Throws if the hub would refuse them. `once` is empty if they would change nothing. */
export async function hubPlanFor(
  home: HubHome,
  { join, upgradeServer, monitorPort, download, ...remembered }: HubFlags,
  earlier: Plan['hub'],
): Promise<NonNullable<Plan['hub']>> {
  const [settings, last] = [readSettings(home.home).hub, home.network.read()];
  const { record } = await chooseNetwork({ ...settings, ...remembered }, last);
  const before = last && (await chooseNetwork(settings, last).catch(() => undefined))?.record;
  const input = home.joined.read()?.share ? undefined : join;
  const flags = wordsOf({ monitorPort, download: download === false ? false : undefined });
  return {
    flags: flags.length > 0 ? flags : (earlier?.flags ?? []),
    once: wordsOf({
      ...(!isDeepStrictEqual(record, before) && remembered),
      upgradeServer,
      join: input && '-',
    }),
    input,
  };
}
