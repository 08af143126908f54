import { sharedWorld } from '../support/hooks.js';
import { botBus } from './agents.js';
import { testSteps } from './step-tests.js';

const world = sharedWorld();

testSteps(world, 'bot-bus', botBus);
