import { spawnSync } from 'node:child_process';
import { findBinary } from '../../dist/hub/server/find-binary.js';
import { createLog } from '../../dist/config/log.js';

/** Finds or fetches the server once, so that no test downloads anything. */
export async function setup(project) {
  process.env.POSTRIDER_NATS_SERVER = await findBinary({ download: true }, createLog());
  return () => {
    // This runs once for each project.
    if (project.isRootProject() && spawnSync('tmux', ['-V']).status !== 0)
      console.warn("tmux is not installed, so the tests of waking and of SwarmForge's daemon were skipped.");
  };
}
