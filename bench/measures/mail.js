import { startBarePipe } from '../peers/bare-pipe.js';
import { FilePipe } from '../support/file-pipe.js';
import { alternate } from '../support/rounds.js';

export async function measure(world, { rounds, samples, files, binary }) {
  const pipes = [await startBarePipe(world, binary), FilePipe.between(world, await world.team().pair())];
  for (const pipe of pipes) await pipe.latency(200);
  const turn = (pipe) => async () => ({ ...(await pipe.latency(samples)), ...(await pipe.burst(files)) });
  const { bare, ours } = await alternate(rounds, { bare: turn(pipes[0]), ours: turn(pipes[1]) });
  const figures = (key) => ({ ours: ours[key], theirs: bare[key], beside: 'the bare pipe' });
  return [
    { measure: 'Outbox to remote inbox, p50', unit: 'ms', ...figures('p50'), atMost: 1.75 },
    { measure: 'Outbox to remote inbox, p99', unit: 'ms', ...figures('p99'), atMost: 3 },
    { measure: `A burst of ${files} files`, unit: 'files/s', ...figures('rate'), atLeast: 0.6 },
  ];
}
