// Preloaded into a hub: SIGKILL just before its Nth change to the store, its copy or the record of its server.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

let left = Number(process.env.KILL_AT_STEP);
for (const name of ['cpSync', 'renameSync', 'rmSync']) {
  const real = fs[name];
  fs[name] = (...args) => {
    const isStep = args.some((path) => /\/(jetstream|before-upgrade|server\.json)$/.test(path));
    if (isStep && --left === 0) process.kill(process.pid, 'SIGKILL');
    return real(...args);
  };
}
syncBuiltinESMExports();
