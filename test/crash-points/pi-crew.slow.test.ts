import { sharedWorld } from '../support/hooks.js';
import { piCrew } from './agents.js';
import { testSteps } from './step-tests.js';

const world = sharedWorld();

for (const dialect of ['real', 'described'])
  testSteps(world, `pi-crew, ${dialect}`, (team) => piCrew(team, { dialect }));
