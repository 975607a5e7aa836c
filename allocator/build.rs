//! Generates the peers' messages and their gRPC service.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut files = protox::compile(["peer.proto"], ["proto", "../api/proto"])?;
    files.file.iter_mut().filter(|file| file.package() == "allocation").for_each(|file| file.service.clear());
    tonic_prost_build::configure()
        .btree_map(".")
        // A link's queue keeps room for some dozens of messages, each the size of the largest.
        .boxed(".lanista.peer.v2.ToOwner.kind.forward")
        .boxed(".lanista.peer.v2.ToOwner.kind.state")
        .extern_path(".allocation", "::lanista_api::proto")
        .compile_fds(files)?;
    Ok(())
}
