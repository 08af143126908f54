import { sharedWorld } from '../support/hooks.js';
import { plain } from './agents.js';
import { testSteps } from './step-tests.js';

const world = sharedWorld();

testSteps(world, 'plain', plain, { always: /^rename / });
testSteps(world, 'plain on one host', (team) => plain(team, { isOneHost: true }), {
  sides: ['receiver'],
  always: /^rename /,
});
