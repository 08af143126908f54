// Does a burst slow down when it is ten times as large, or when that many old files lie about?
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { numbered } from '../../test/support/wait.js';
import { FILE, FilePipe } from '../support/file-pipe.js';
import { memoryOf, WITHOUT_PROC } from '../support/programs.js';
import { alternate } from '../support/rounds.js';

export async function measure(world, { rounds, files }) {
  const many = 10 * files;
  const old = ['sent', 'completed'].map((name) => join(world.folder, `old-${name}`));
  for (const folder of old) {
    mkdirSync(folder);
    for (const stem of numbered(many, 'old')) writeFileSync(join(folder, `${stem}.json`), FILE);
  }

  /** New relays each time, so that each peak is its own. */
  async function burst(count, borrowed = []) {
    const team = world.team();
    const hosts = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
    const [alice, bob] = [hosts[0].mailbox('alice'), hosts[1].mailbox('bob')];
    const places = [alice.path('sent'), bob.path('inbox/completed')];
    borrowed.forEach((folder, at) => renameSync(folder, places[at]));
    const relays = await Promise.all(hosts.map((host) => host.startRelay()));
    const pipe = FilePipe.between(world, { alice, bob });
    await pipe.burst(Math.ceil(files / 10));
    const { rate } = await pipe.burst(count);
    const [sender, receiver] = relays.map(({ process }) => (WITHOUT_PROC ? 0 : memoryOf(process.pid).peak));
    await Promise.all(relays.map((relay) => relay.stop()));
    borrowed.forEach((folder, at) => renameSync(places[at], folder));
    return { rate, sender, receiver };
  }

  const { usual, large, cluttered } = await alternate(rounds, {
    usual: () => burst(files),
    large: () => burst(many),
    cluttered: () => burst(files, old),
  });
  const rate = { unit: 'files/s', theirs: usual.rate, atLeast: 0.8 };
  const peak = { unit: 'MB', atMost: 200, skipped: WITHOUT_PROC };
  return [
    { measure: `A burst of ${many} files`, ours: large.rate, beside: `of ${files}`, ...rate },
    { measure: "The sending relay's peak in it", ours: large.sender, ...peak },
    { measure: "The receiving relay's peak in it", ours: large.receiver, ...peak },
    { measure: `A burst among ${many} old files`, ours: cluttered.rate, beside: 'among none', ...rate },
    { measure: "A relay's peak in that", ours: Math.max(cluttered.sender, cluttered.receiver), ...peak },
  ];
}
