// usage: main.mjs --list | SCENARIO
import { existsSync } from 'node:fs';
import scenarios from './scenarios.mjs';
import { describe } from './world.mjs';

const name = process.argv[2];
if (name === '--list') {
  console.log(Object.keys(scenarios).join('\n'));
} else if (!existsSync('/run/test/scripts')) {
  throw new Error('a scenario changes its machine: run it with `cargo xtask agents`');
} else {
  await scenarios[name]().catch(async (error) => {
    console.error(error.stack);
    await describe();
    process.exit(1);
  });
  process.exit(0);
}
