//! The terminal's second screen and its keys, given back as they were found.

use std::io::{self, IsTerminal, Stdout};

use ratatui::backend::TermionBackend;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;
use termion::event::Key as Pressed;
use termion::input::TermRead;
use termion::raw::{IntoRawMode, RawTerminal};
use termion::screen::{AlternateScreen, IntoAlternateScreen};
use tokio::sync::mpsc;

pub enum Key {
    Quit,
    Lines(isize),
    Pages(isize),
}

pub struct Terminal {
    pub screen: ratatui::Terminal<TermionBackend<AlternateScreen<RawTerminal<Stdout>>>>,
    pub keys: mpsc::Receiver<Key>,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let screen =
            ratatui::Terminal::new(TermionBackend::new(io::stdout().into_raw_mode()?.into_alternate_screen()?))?;
        let (sender, keys) = mpsc::channel(64);
        // In raw mode Ctrl-C is only a key, so it must be read from the terminal even if the input is something else.
        let keyboard: Box<dyn io::Read + Send> =
            if io::stdin().is_terminal() { Box::new(io::stdin()) } else { Box::new(termion::get_tty()?) };
        // Not one of tokio's threads, for which the runtime would wait at the end.
        std::thread::spawn(move || {
            let keys = keyboard.keys().map_while(Result::ok).filter_map(meaning);
            keys.chain([Key::Quit]).try_for_each(|key| sender.blocking_send(key)).ok()
        });
        Ok(Self { screen, keys })
    }

    pub fn draw(&mut self, lines: Vec<Line>) -> io::Result<()> {
        self.screen.draw(|frame| frame.render_widget(Paragraph::new(lines), frame.area())).map(drop)
    }
}

fn meaning(pressed: Pressed) -> Option<Key> {
    Some(match pressed {
        Pressed::Char('q' | 'Q') | Pressed::Ctrl('c' | 'd') => Key::Quit,
        Pressed::Char('k') | Pressed::Up => Key::Lines(-1),
        Pressed::Char('j') | Pressed::Down => Key::Lines(1),
        Pressed::Char('b') | Pressed::PageUp => Key::Pages(-1),
        Pressed::Char(' ') | Pressed::PageDown => Key::Pages(1),
        _ => return None,
    })
}
