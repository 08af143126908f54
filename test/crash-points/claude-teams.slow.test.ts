import { sharedWorld } from '../support/hooks.js';
import { claudeTeams } from './agents.js';
import { testSteps } from './step-tests.js';

const world = sharedWorld();

testSteps(world, 'claude-teams', claudeTeams);
