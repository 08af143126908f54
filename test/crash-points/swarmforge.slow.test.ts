import { sharedWorld } from '../support/hooks.js';
import { swarmforge } from './agents.js';
import { testSteps } from './step-tests.js';

const world = sharedWorld();

testSteps(world, 'swarmforge', swarmforge);
testSteps(world, 'swarmforge behind its daemon', (team) => swarmforge(team, { hasDaemon: true }), {
  sides: ['sender'],
});
