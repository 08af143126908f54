// A token never changes, so the gateways that join its hub later are noted in the home, for the next command.
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { attempt } from '../core/errors.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { homeFolder } from './environment.js';
import { CacheFile } from './json-file.js';
import type { Pin } from '../identity/pin.js';
import { digestOf } from '../identity/secrets.js';
import { isUrl } from '../platform/net/address.js';

const knownSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  gateways: z.array(z.string()),
  /** Apart, since a client of the first release may share this home. */
  urls: z.array(z.string()).default([]),
});

const pathFor = ({ ca, name }: Pin): string => join(homeFolder(), 'gateways', `${digestOf(ca, name)}.json`);

/** None if the file is damaged, and undefined if it is not ours to replace. */
export function knownGateways(pin: Pin): string[] | undefined {
  return attempt(() => {
    const { gateways = [], urls = [] } = new CacheFile(pathFor(pin), knownSchema).read() ?? {};
    return [...gateways, ...urls];
  });
}

/** Synchronous and unsynced, since this is a cache and a command may be about to exit. A client needs no home. */
export function noteGateways(pin: Pin, gateways: string[]): void {
  if ((knownGateways(pin) ?? gateways).join() === gateways.join()) return;
  try {
    const path = pathFor(pin);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    const temporary = `${path}.${process.pid}`;
    const known = { gateways: gateways.filter((one) => !isUrl(one)), urls: gateways.filter(isUrl) };
    writeFileSync(temporary, JSON.stringify({ version: FORMAT_VERSION, ...known }), { mode: 0o600 });
    renameSync(temporary, path);
  } catch {
    // They are still known to this process.
  }
}
