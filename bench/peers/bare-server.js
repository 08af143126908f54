import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../test/support/world.js';
import { startProgram } from '../support/programs.js';

/** A nats-server with no accounts, which syncs every write as the hub's does. Returns its address. */
export async function startBareServer(world, binary) {
  const [folder, address] = [join(world.folder, 'bare'), `127.0.0.1:${await freePort()}`];
  const config = join(folder, 'nats.conf');
  mkdirSync(folder, { recursive: true });
  writeFileSync(
    config,
    `listen: "${address}"\njetstream { store_dir: "${folder}", sync_interval: always }\n`,
  );
  await startProgram(world, [binary, '--config', config], { ready: /Server is ready/ });
  return address;
}
