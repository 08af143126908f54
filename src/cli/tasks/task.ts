import type { Command } from 'commander';
import { addExamples, example } from '../output.js';
import { registerAdd } from './task-add.js';
import { registerEdit } from './task-edit.js';
import { registerClaim, registerLease } from './task-lease.js';
import { registerRead } from './task-read.js';
import { registerOutputs } from './task-outputs.js';

export function register(program: Command): void {
  const task = program
    .command('task')
    .description("Add, claim, finish and follow tasks on the team's board.")
    .addHelpText(
      'after',
      example(
        'postrider task add "Build"',
        'postrider task add "Run the tests" --blocked-by 1',
        'postrider task claim --wait 1m --json',
        'postrider task done 1 --lease LEASE --result passed',
        'postrider task wait 2',
      ),
    );
  registerAdd(task);
  registerClaim(task);
  registerLease(task);
  registerRead(task);
  registerOutputs(task);
  registerEdit(task);
  addExamples(task, {
    claim: '--queue builds --wait 1m --json',
    renew: '12 --lease LEASE',
    done: '12 --lease LEASE --result passed',
    fail: '12 --lease LEASE --reason "The tests failed"',
    release: '12 --lease LEASE',
    list: '--status pending',
    show: '12',
    logs: '12 --follow',
    pull: '12',
    wait: '12 13',
    watch: '--queue builds',
    update: '12 --priority 10',
    retry: '12',
    cancel: '12',
    delete: '12',
  });
}
