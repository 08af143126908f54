// Preloaded into a relay: SIGKILL just before or just after its first rename into a folder. CRASH is "before:sent".
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const [moment, folder] = process.env.CRASH.split(':');
const { renameSync } = fs;

fs.renameSync = (from, to) => {
  const crashIf = (now) =>
    now === moment && to.includes(`/${folder}/`) && process.kill(process.pid, 'SIGKILL');
  crashIf('before');
  renameSync(from, to);
  crashIf('after');
};
syncBuiltinESMExports();
