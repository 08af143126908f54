import { DEFAULTS, FASTEST, withSyncthing } from '../peers/syncthing.js';
import { FilePipe } from '../support/file-pipe.js';
import { versionOf } from '../support/programs.js';
import { alternate, untilQuiet } from '../support/rounds.js';

/** Syncthing stalls for a second when changes follow closely on one another. */
const GAP_MS = 250;

export async function measure(world, { rounds, files }) {
  const version = versionOf('syncthing');
  if (!version?.startsWith('2.')) return [{ measure: 'Beside Syncthing', skipped: 'no syncthing 2 on PATH' }];
  // A fifth of the usual burst, which takes Syncthing half a minute.
  const count = Math.ceil(files / 5);
  const turn = (samples) => async (pipe) => {
    await untilQuiet();
    return { p50: (await pipe.latency(samples, GAP_MS)).p50, ...(await pipe.burst(count)) };
  };
  const pipe = FilePipe.between(world, await world.team().pair());
  await pipe.latency(200);
  const { ours, defaults, fastest } = await alternate(rounds, {
    ours: () => turn(15)(pipe),
    defaults: () => withSyncthing(world, DEFAULTS, turn(1)),
    fastest: () => withSyncthing(world, FASTEST, turn(15)),
  });
  const rows = (how, theirs, [atMost, atLeast] = []) => {
    const beside = `Syncthing ${version} ${how}`;
    return [
      { measure: 'One file, p50', unit: 'ms', ours: ours.p50, beside, theirs: theirs.p50, atMost },
      {
        measure: `A burst of ${count} files`,
        unit: 'files/s',
        ours: ours.rate,
        beside,
        theirs: theirs.rate,
        atLeast,
      },
    ];
  };
  return [...rows('at its defaults', defaults), ...rows('at its fastest', fastest, [1 / 3, 8])];
}
