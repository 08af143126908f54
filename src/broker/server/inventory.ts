// What a store holds, in a form in which two servers' views of it can be compared.
import { createHash } from 'node:crypto';
import { millis } from '@nats-io/transport-node';
import { Connection } from '../connection/connection.js';
import { CAUGHT_UP, follow } from '../reading/follow.js';
import type { TeamAccess } from '../connection/team-link.js';

/** A description of each stream, by a name for people. */
export type Inventory = Map<string, string>;

interface Reading {
  atMs: number;
  signal: AbortSignal;
}

/** Reads every record, but for those that are old enough at `atMs` to expire before long. */
export async function inventoryOf(teams: TeamAccess[], reading: Reading): Promise<Inventory> {
  const entries = [];
  for (const team of teams) entries.push(...(await inventoryOfTeam(team, reading)));
  return new Map(entries);
}

async function inventoryOfTeam(
  { login, team, signer }: TeamAccess,
  { atMs, signal }: Reading,
): Promise<Inventory> {
  const connection = await Connection.open(login, team, signer);
  try {
    const inventory: Inventory = new Map();
    for (const { config, state } of await connection.streamInfos()) {
      const sinceMs = config.max_age > 0 ? atMs - millis(config.max_age) / 2 : -Infinity;
      const hash = createHash('sha256');
      let count = 0;
      for await (const record of follow(connection, { stream: config.name, filters: ['>'] }, { signal })) {
        if (record === CAUGHT_UP) break;
        const { sequence, subject, signature, data, storedAtMs } = record;
        if (storedAtMs < sinceMs) continue;
        hash.update(`${sequence} ${subject} ${signature} ${data.length}\n`).update(data);
        count++;
      }
      signal.throwIfAborted();
      const contents = `${count} records up to number ${state.last_seq}, with the digest ${hash.digest('hex').slice(0, 16)}`;
      inventory.set(`${config.name} of team ${team}`, contents);
    }
    return inventory;
  } finally {
    await connection.close();
  }
}
