import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, onTestFinished } from 'vitest';
import { World } from './world.js';

function showLogsOnFailure(world, task) {
  if (task.result?.state === 'fail') console.error(world.logs());
}

/** One hub for a whole file. Each test makes a team of its own in it. */
export function sharedWorld(hubSettings) {
  const world = new World();
  if (hubSettings) world.hub.configure(hubSettings);
  beforeAll(() => world.hub.start());
  afterEach(({ task }) => {
    showLogsOnFailure(world, task);
    return world.tidy();
  });
  afterAll(() => world.close());
  return world;
}

/** A world for one test. Its hub is not started. */
export function emptyWorld() {
  const world = new World();
  onTestFinished(({ task }) => {
    showLogsOnFailure(world, task);
    return world.close();
  });
  return world;
}

/** A hub for one test, which may do anything to it. */
export async function ownWorld(hubSettings) {
  const world = emptyWorld();
  if (hubSettings) world.hub.configure(hubSettings);
  await world.hub.start();
  return world;
}

export function scratchFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'postrider-test-')));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
