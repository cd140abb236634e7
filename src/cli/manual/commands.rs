//! Commands in blocks must parse as they stand. Those in a sentence may lack arguments, but not invent any.

use clap::{Command, CommandFactory};

use super::page::{Mistake, Page, root};
use crate::cli::Cli;

/// Flags of other programs that a sentence names without their program.
const FOREIGN_FLAGS: [&str; 3] = ["--enable-progressive-syncs", "--server", "--seed"];

pub fn check(page: &Page) -> Vec<Mistake> {
    let mut cli = Cli::command();
    cli.build();
    let mut mistakes = Vec::new();
    for (language, block) in &page.blocks {
        let script = block.text.replace("\\\n", " ");
        let lines = script.lines().filter_map(|line| match language.as_str() {
            "sh" => Some(line),
            "console" => line.strip_prefix("$ "),
            _ => None,
        });
        mistakes.extend(lines.filter_map(|line| check_line(line).err()).map(|what| block.mistake(what)));
    }
    for span in &page.spans {
        let outcome = check_mention(&cli, &span.text).and_then(|()| check_paths(span.text.split(' ')));
        mistakes.extend(outcome.err().map(|what| span.mistake(format!("`{}`: {what}", span.text))));
    }
    mistakes
}

fn check_line(line: &str) -> Result<(), String> {
    let spaced = line.replace("<(", "| ");
    let unwrapped = if line.contains("<(") { spaced.trim_end().replacen(')', "", 1) } else { spaced };
    let words = shlex::split(&unwrapped).ok_or_else(|| format!("{line}: a quote is not closed"))?;
    check_paths(words.iter().map(String::as_str))?;
    let commands = words.split(|word| ["|", "||", "&&", "&", ";", ">"].contains(&word.as_str()));
    for command in commands.filter(|command| command.first().is_some_and(|program| program == "echelon")) {
        match Cli::command().try_get_matches_from(command) {
            Err(error) if error.use_stderr() => return Err(format!("{line}: {error}")),
            _ => {}
        }
    }
    Ok(())
}

/// `echelon COMMAND …`, `COMMAND …` or `--FLAG …`. Any other code is left alone.
fn check_mention(cli: &Command, span: &str) -> Result<(), String> {
    let words: Vec<_> = span.split([' ', '[', ']', '=']).filter(|word| !word.is_empty()).collect();
    let commands = match words[..] {
        ["echelon", name, ..] if !name.starts_with('-') => {
            vec![cli.find_subcommand(name).ok_or_else(|| format!("there is no command {name}"))?]
        }
        ["echelon", ..] => vec![cli],
        [flag, ..] if is_flag(flag) && !FOREIGN_FLAGS.contains(&flag) => cli.get_subcommands().collect(),
        [name, ..] if let Some(command) = cli.find_subcommand(name) => vec![command],
        _ => return Ok(()),
    };
    let is_known = |flag: &str| {
        commands.iter().flat_map(|command| command.get_arguments()).any(|argument| {
            argument.get_long().is_some_and(|long| flag == format!("--{long}"))
                || argument.get_short().is_some_and(|short| flag == format!("-{short}"))
        })
    };
    let mut own_words = words.into_iter().take_while(|word| *word != "|");
    own_words.find(|word| is_flag(word) && !is_known(word)).map_or(Ok(()), |flag| Err(format!("{flag} is unknown")))
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic)
}

/// The files of this repository that a command names.
fn check_paths<'a>(mut words: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let is_ours = |word: &str| {
        ["scripts/", "examples/", "charts/", "crds/", "docs/", "src/", "tests/"].iter().any(|it| word.starts_with(it))
    };
    let missing = words.find(|word| is_ours(word) && !root().join(word).exists());
    missing.map_or(Ok(()), |path| Err(format!("{path} does not exist")))
}
