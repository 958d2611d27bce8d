//! The bodies of the usual programs. They are macros, because no trait has a model's entry points.

/// Runs the entry point `infer` on the input `x0`, which is a tensor of the given type.
#[macro_export]
macro_rules! infer {
    ($model:ty, $input:ty) => {{
        let (case, device) = ($crate::Case::from_arguments()?, $crate::device()?);
        let (model, mut ws) = (<$model>::load(&device, case.weights())?, Workspace::new(&device)?);
        let x = <$input>::from_slice(&device, &case.read("x0")?)?;
        case.write("output", &model.infer(&mut ws, &x)?.to_vec()?)?;
        case.profile(&mut ws, |ws| {
            case.time(|| {
                model.infer(ws, &x)?;
                device.synchronize()
            })
        })
    }};
}

/// Runs the entry point `train` with an optimizer and its settings. A check then saves the model and the optimizer.
#[macro_export]
macro_rules! train {
    ($model:ty, $optimizer:ident $(, $setting:ident = $value:expr)*) => {{
        let (case, device) = ($crate::Case::from_arguments()?, $crate::device()?);
        let (mut model, mut ws) = (<$model>::load(&device, case.weights())?, Workspace::new(&device)?);
        let mut opt = $optimizer::new(&model)?;
        $(opt.$setting = $value;)*
        case.profile(&mut ws, |ws| case.train(|x, y| model.train(ws, &mut opt, x, y)))?;
        if case.timer.is_none() {
            opt.save(case.path("optimizer.safetensors"))?;
            model.save(case.path("trained.safetensors"))?;
        }
        Ok(())
    }};
}

/// Runs the entry point `next` on a prompt, and then on one token at a time.
#[macro_export]
macro_rules! decode {
    ($model:ty, $cache:ty, $vocabulary:expr) => {{
        let (case, device) = ($crate::Case::from_arguments()?, $crate::device()?);
        let model = <$model>::load(&device, case.weights())?;
        let (mut text, mut ws) = (<$cache>::init(&device, 0)?, Workspace::new(&device)?);
        case.profile(&mut ws, |ws| {
            case.decode($vocabulary, |is_prompt, ids, logits| {
                if is_prompt {
                    text.reset()?;
                }
                model.next(ws, &mut text, ids)?.copy_to(logits)
            })
        })
    }};
}
